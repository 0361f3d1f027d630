#include "runtime/patience.h"

#include "tests/support/status_matchers.h"

namespace argand {
namespace {

TEST(PatienceTest, ASuspensionCountsAsOneSecond) {
  Patience patience;
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  EXPECT_EQ(patience.Waited().count(), 1);
}

}  // namespace
}  // namespace argand

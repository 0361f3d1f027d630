#include <sstream>

#include "argand/progress_bar.h"
#include "examples/fashion_mnist.h"
#include "support/file.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand::examples {
namespace {

using testing::ElementsAre;

std::vector<int64_t> Listed(const Array& labels) {
  return {labels.values<int64_t>().begin(), labels.values<int64_t>().end()};
}

std::string Idx(const std::vector<char>& sizes, const std::string& data) {
  std::string file = {0, 0, 8, static_cast<char>(sizes.size())};
  for (const char size : sizes) file += {0, 0, 0, size};
  return file + data;
}

class FashionMnistTest : public testing::Test {
 protected:
  // zlib reads files that are not compressed as they are.
  absl::StatusOr<FashionMnist> Load(const std::string& images, const std::string& labels) {
    ARGAND_RETURN_IF_ERROR(WriteFileAtomically(directory / "a-images-idx3-ubyte.gz", images));
    ARGAND_RETURN_IF_ERROR(WriteFileAtomically(directory / "a-labels-idx1-ubyte.gz", labels));
    return FashionMnist::Load("a", directory.path());
  }

  ScratchDirectory directory;
  const std::string two_images = Idx({2, 28, 28}, std::string(784, 0) + std::string(784, '\xff'));
};

TEST_F(FashionMnistTest, ReadsTheRealTestSet) {
  ASSERT_OK_AND_ASSIGN(const FashionMnist data, FashionMnist::Load("t10k"));
  EXPECT_EQ(data.size(), 10000);
  const std::vector<int64_t> labels = Listed(data.Labels(0, data.size()));
  for (int label = 0; label < 10; ++label) EXPECT_EQ(std::ranges::count(labels, label), 1000);
}

TEST_F(FashionMnistTest, ShufflingKeepsImagesWithTheirLabels) {
  ASSERT_OK_AND_ASSIGN(FashionMnist data, Load(two_images, Idx({2}, {0, 1})));
  EXPECT_THAT(Listed(data.Labels(1, 3)), ElementsAre(1, 0, 1));
  int swapped = 0;
  for (int seed = 0; seed < 16; ++seed) {
    data.Shuffle(seed);
    EXPECT_EQ(data.Images(0, 1).at(783), data.Labels(0, 1).at(0));
    swapped += Listed(data.Labels(0, 1))[0];
  }
  EXPECT_GT(swapped, 0);
}

TEST_F(FashionMnistTest, RefusesMissingAndDamagedFiles) {
  EXPECT_THAT(FashionMnist::Load("a", directory.path()),
              FailsWith("a-images-idx3-ubyte.gz: No such file"));
  EXPECT_THAT(Load("", ""), FailsWith("a-images-idx3-ubyte.gz is damaged: it holds no data"));
  EXPECT_THAT(Load(two_images, two_images), FailsWith("is not an IDX file of u8[] items"));
  EXPECT_THAT(Load(two_images, Idx({2}, {1})), FailsWith("1 bytes of data, not 2"));
  EXPECT_THAT(Load(two_images, Idx({1}, {1})), FailsWith("1 labels for 2 images"));
  EXPECT_THAT(Load(two_images, Idx({2}, {1, 10})), FailsWith("there is no class 10"));

  ASSERT_OK_AND_ASSIGN(std::string gzip, ReadFile(std::string(FashionMnist::kDirectory) +
                                                  "/t10k-labels-idx1-ubyte.gz"));
  EXPECT_THAT(Load(two_images, gzip.substr(0, 999)), FailsWith("damaged: unexpected end of file"));
  gzip[gzip.size() - 8] ^= 1;  // The checksum.
  EXPECT_THAT(Load(two_images, gzip), FailsWith("damaged: incorrect data check"));
}

TEST(ProgressBarTest, RedrawsOnlyOnATerminal) {
  const auto shown = [](bool is_terminal) {
    std::ostringstream out;
    const ProgressBar bar(out, is_terminal, "run", 2);
    bar.Show(1, "a");
    bar.Show(2, "b");
    return out.str();
  };
  const std::string last = "run [========================] 2/2  b\n";
  EXPECT_EQ(shown(false), last);
  EXPECT_EQ(shown(true), "\r\x1b[Krun [============            ] 1/2  a\r\x1b[K" + last);
}

}  // namespace
}  // namespace argand::examples

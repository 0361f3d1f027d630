# Puts in the wheel the licence notices of all that is compiled or linked into it, as Debian's
# packages give them. `./dev wheel` refuses a wheel that lacks one.
set(folder ${SKBUILD_METADATA_DIR}/licenses)
foreach(pair IN ITEMS llvm-mlir-lld=llvm-22-dev abseil=libabsl-dev flatbuffers=libflatbuffers-dev
                      nlohmann-json=nlohmann-json3-dev xxhash=libxxhash-dev zlib=zlib1g-dev
                      zstd=libzstd-dev libstdc++=libstdc++6)
  string(REPLACE "=" ";" pair ${pair})
  list(POP_FRONT pair name package)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${name}.txt DESTINATION ${folder}
          OPTIONAL ${in_wheel})
endforeach()
# The notices refer to these texts.
foreach(licence IN ITEMS Apache-2.0 GPL-3)
  install(FILES /usr/share/common-licenses/${licence} RENAME ${licence}.txt DESTINATION ${folder}
          OPTIONAL ${in_wheel})
endforeach()
file(GLOB notice ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${notice} RENAME nanobind.txt DESTINATION ${folder} ${in_wheel})

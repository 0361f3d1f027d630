"""Runs every .mlir and .test file under tests/, except those in a folder named Inputs.

ctest passes the parameters. By hand, `build/bin/argand-lit tests/passes` does the same.
"""

import os
from pathlib import Path

import lit.formats

# lit defines these two before it runs this file.
config = globals()["config"]
parameters = globals()["lit_config"].params
build = Path(parameters["build"])

config.name = "Argand"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "tests" / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), parameters["llvm_tools"], os.environ["PATH"]]
)
# Only the tests of cubins spend time on ptxas.
config.environment["ARGAND_PTXAS"] = ""

config.substitutions.append(("%root", str(Path(__file__).parent.parent)))
config.substitutions.append(("%build", str(build)))

if parameters["cuda"] == "ON":
    config.available_features.add("cuda")
    config.substitutions.append(("%stand_in", f"env LD_LIBRARY_PATH={build / 'gpusim'}"))
    if (build / "gpusim" / "libnccl.so.2").exists():
        config.available_features.add("nccl")

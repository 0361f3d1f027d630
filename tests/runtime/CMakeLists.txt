argand_test(artifact_test SOURCES artifact_test.cc LIBRARIES argand_artifact)

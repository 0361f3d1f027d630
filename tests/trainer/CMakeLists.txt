argand_test(trainer_test STAND_IN SOURCES trainer_test.cc LIBRARIES argand_conformance gpusim_probe)
if(NCCL_INCLUDE_DIR)
  target_sources(trainer_test PRIVATE overlap_test.cc)
endif()

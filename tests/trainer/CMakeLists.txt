argand_test(trainer_test STAND_IN SOURCES trainer_test.cc LIBRARIES argand_conformance gpusim_probe)
argand_test(ranks_test STAND_IN SOURCES ranks_test.cc LIBRARIES argand_conformance gpusim_probe)
if(NCCL_INCLUDE_DIR)
  target_sources(ranks_test PRIVATE overlap_test.cc)
else()
  set_property(TEST ranks_test PROPERTY ENVIRONMENT GTEST_FILTER=*/Cpu)
endif()

set(launched -n 2 $<TARGET_FILE:ranks_test> --gtest_filter=*Launched*/Cpu)
add_test(NAME ranks_under_mpich COMMAND mpiexec.mpich -localhost 127.0.0.1 ${launched})
add_test(NAME ranks_under_open_mpi
         COMMAND mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader ${launched})
set_tests_properties(ranks_under_mpich ranks_under_open_mpi PROPERTIES
  ENVIRONMENT "RANKS=2;UCX_TLS=self,sm" TIMEOUT 300)

gradwire_library(train
  SOURCES batches.cc loss.cc optimizer.cc train_step.cc trainer.cc
  DEPS gradwire_runtime)

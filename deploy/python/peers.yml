# PyTorch comes from conda-forge because PyPI's is a CUDA build of several gigabytes.
channels: [conda-forge]
dependencies:
  - pip
  - python=3.13
  - pytorch-cpu=2.14.1

# What `./dev test --preset conda` builds with. conda-forge has no libcsv, so tables cannot be read.
name: tare
channels: [conda-forge]
dependencies:
  - cxx-compiler
  - cmake
  - ninja
  - ccache
  - pkg-config
  - xtensor >=0.27  # left alone, the solver takes one from 2021, to go with the newest xsimd
  - xsimd
  - eigen
  - fmt
  - nlohmann_json
  - zlib
  - libzip
  - libpng
  - libjpeg-turbo
  - libutf8proc
  - cli11
  - catch2
  - onednn
  - libonnx
  - libprotobuf
  - openmpi
  - graphviz
  - python

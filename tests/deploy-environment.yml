# What the tests of packaging/ and deploy/ run on. `make test-deploy` installs it into .deps-deploy/.
channels:
  - conda-forge
dependencies:
  - kubernetes-server=1.34.*
  - kubernetes-client=1.34.*
  - etcd
  - curl
  - rattler-build
  - patchelf
  - bubblewrap
  - zsh
  - fish

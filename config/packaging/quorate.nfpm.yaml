name: quorate
version: ${VERSION}
arch: ${PACKAGE_ARCH}
section: admin
maintainer: The Quorate maintainers
license: Apache-2.0
homepage: https://github.com/quorate/quorate
description: |
  Replicated batch scheduler that speaks Slurm's commands
  The controller, the agent and the commands. It can be installed beside Slurm.
# quorate-pmix loads this for the jobs that use Open MPI.
overrides:
  deb: {suggests: [libpmix2]}
  rpm: {suggests: [pmix]}
contents:
  - {type: tree, src: "${TREE}", dst: /usr, expand: true}
scripts:
  postinstall: config/packaging/postinstall
  preremove: config/packaging/preremove

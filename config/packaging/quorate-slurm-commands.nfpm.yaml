name: quorate-slurm-commands
version: ${VERSION}
arch: all
section: admin
maintainer: The Quorate maintainers
license: Apache-2.0
homepage: https://github.com/quorate/quorate
description: |
  Quorate's commands under Slurm's names
  Links named sbatch, squeue and so on, with their man pages and completions.
depends: [quorate]
contents:
  - {type: tree, src: "${TREE}", dst: /usr, expand: true}
overrides:
  deb:
    conflicts: [slurm-client, sview]
  rpm:
    conflicts: [slurm]

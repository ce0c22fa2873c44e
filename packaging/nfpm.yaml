# dist.sh runs nfpm on this, in the directory that becomes the archive.
name: spray
arch: ${GOARCH}
version: ${VERSION}
section: admin
maintainer: The spray authors
homepage: https://github.com/spray/spray
license: Apache-2.0
description: |
  Kubernetes clusters over SSH, from a Kubespray inventory
  spray installs, scales, upgrades and resets highly available kubeadm
  clusters. It needs neither Ansible nor Python.
contents:
  - {src: spray, dst: /usr/bin/spray, file_info: {mode: 0755}}
  - {src: spray.1.gz, dst: /usr/share/man/man1/spray.1.gz}
  - {src: completion/spray.bash, dst: /usr/share/bash-completion/completions/spray}
  - {src: completion/spray.fish, dst: /usr/share/fish/vendor_completions.d/spray.fish}
  - {src: completion/spray.zsh, dst: /usr/share/zsh/vendor-completions/_spray, packager: deb}
  - {src: completion/spray.zsh, dst: /usr/share/zsh/site-functions/_spray, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/spray/copyright, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/spray/LICENSE, packager: rpm}
  - {src: README.md, dst: /usr/share/doc/spray/README.md}
  - {src: docs, dst: /usr/share/doc/spray/docs, type: tree}

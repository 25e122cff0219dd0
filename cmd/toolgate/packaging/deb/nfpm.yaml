# ../build runs nfpm in a folder with an archive's files and this one.
name: toolgate
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: The toolgate maintainers
description: |-
  policy gateway for MCP servers
  Stands between AI agents and MCP servers, denies the tool calls that a policy
  does not allow, and records each decision.
depends: [passwd]
recommends: [ca-certificates]
contents:
  - { src: toolgate, dst: /usr/bin/toolgate, file_info: { mode: 0755 } }
  - { src: deb/toolgate.service, dst: /usr/lib/systemd/system/toolgate.service, file_info: { mode: 0644 } }
  - { src: deb/gateway.toml, dst: /etc/toolgate/gateway.toml, type: config|noreplace, file_info: { mode: 0644 } }
  - { src: completions/toolgate.bash, dst: /usr/share/bash-completion/completions/toolgate }
  - { src: completions/toolgate.zsh, dst: /usr/share/zsh/vendor-completions/_toolgate }
  - { src: completions/toolgate.fish, dst: /usr/share/fish/vendor_completions.d/toolgate.fish }
  - { src: README.md, dst: /usr/share/doc/toolgate/README.md }
  - { src: docs, dst: /usr/share/doc/toolgate/docs, type: tree }
scripts:
  postinstall: deb/postinst
  preremove: deb/prerm
  postremove: deb/postrm

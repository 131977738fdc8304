# Run by scripts/dist.sh. Every time stamp is the commit's, so that two builds of
# one commit with one Go version give the same bytes.
version: 2
project_name: kube-cloud-auth

before:
  hooks:
    - scripts/completions.sh bin/completions

builds:
  - main: ./cmd/kube-cloud-auth
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -modfile=go.latest.mod]
    ldflags:
      - -s -w -X github.com/kube-cloud-auth/kube-cloud-auth/internal/cli.version={{ .Version }}
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    builds_info:
      owner: root
      group: root
      mode: 0o755
      mtime: "{{ .CommitDate }}"
    files:
      - src: LICENSE
        info: &document
          owner: root
          group: root
          mode: 0o644
          mtime: "{{ .CommitDate }}"
      - src: "*.md"
        info: *document
      - src: docs/*.md
        info: *document
      - src: docs/reference/*.md
        info: *document
      - src: bin/completions/*
        dst: completions
        strip_parent: true
        info: *document

nfpms:
  - formats: [deb, rpm, apk]
    description: &description Kubernetes credential plugin for EKS and GKE
    homepage: &homepage https://github.com/kube-cloud-auth/kube-cloud-auth
    maintainer: The kube-cloud-auth authors
    license: Apache-2.0
    section: admin
    recommends: [ca-certificates]
    mtime: "{{ .CommitDate }}"
    rpm:
      buildhost: localhost
    contents:
      - src: LICENSE
        dst: /usr/share/doc/kube-cloud-auth/copyright
        file_info: &installed
          mode: 0o644
          mtime: "{{ .CommitDate }}"
      - src: bin/completions/kube-cloud-auth.bash
        dst: /usr/share/bash-completion/completions/kube-cloud-auth
        file_info: *installed
      - src: bin/completions/kube-cloud-auth.zsh
        dst: /usr/share/zsh/vendor-completions/_kube-cloud-auth
        file_info: *installed
        packager: deb
      - &zsh
        src: bin/completions/kube-cloud-auth.zsh
        dst: /usr/share/zsh/site-functions/_kube-cloud-auth
        file_info: *installed
        packager: rpm
      - <<: *zsh
        packager: apk
      - src: bin/completions/kube-cloud-auth.fish
        dst: /usr/share/fish/vendor_completions.d/kube-cloud-auth.fish
        file_info: *installed

# GoReleaser prefers casks, but macOS refuses to run an unsigned binary from one.
brews:
  - description: *description
    homepage: *homepage
    license: Apache-2.0
    repository: &unpublished
      owner: kube-cloud-auth
      name: kube-cloud-auth
    skip_upload: true
    extra_install: |
      bash_completion.install "completions/kube-cloud-auth.bash" => "kube-cloud-auth"
      zsh_completion.install "completions/kube-cloud-auth.zsh" => "_kube-cloud-auth"
      fish_completion.install "completions/kube-cloud-auth.fish"
    test: system bin/"kube-cloud-auth", "version"

scoops:
  - description: *description
    homepage: *homepage
    license: Apache-2.0
    repository: *unpublished
    skip_upload: true

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  github:
    owner: kube-cloud-auth
    name: kube-cloud-auth

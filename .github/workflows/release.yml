# Pushing a tag such as v1.0.0 publishes the archives of both programs and their checksums,
# as a release of whichever repository this file is in.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - run: make quick
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --title "$GITHUB_REF_NAME")
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          repository=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$repository" "${flags[@]}" --notes \
            "A Scout group needs the patrolsync archive for its machine. See [the changelog]($repository/blob/$GITHUB_REF_NAME/docs/changelog.md) before you upgrade."

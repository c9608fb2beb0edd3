name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
      artifact-metadata: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: '24'
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - uses: azure/setup-helm@v5
      - name: Check that the tag is the version of the package and the charts
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$version" = "$(jq -r .version package.json)"
          for chart in certferry injector; do
            test "$version" = "$(yq .version "charts/$chart/Chart.yaml")"
            test "$version" = "$(yq .appVersion "charts/$chart/Chart.yaml")"
          done
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Pack the command, and list the packages that are bundled into it
        run: |
          npm ci
          npm pack
          npm sbom --omit dev --sbom-format spdx >"certferry-$VERSION.spdx.json"
      - name: Publish the image, with an SBOM of its system's packages
        id: image
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --sbom=true --provenance=mode=max \
            --metadata-file "$RUNNER_TEMP/image.json" --push -t "$REGISTRY/certferry:$VERSION" .
          echo "digest=$(jq -r '.["containerimage.digest"]' "$RUNNER_TEMP/image.json")" >>"$GITHUB_OUTPUT"
      - name: Attest where the image came from
        uses: actions/attest@v4
        with:
          subject-name: ${{ env.REGISTRY }}/certferry
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      # A scanner cannot see into the bundle, so the image gets the command's SBOM too.
      - name: Attest what is bundled into the image
        uses: actions/attest@v4
        with:
          subject-name: ${{ env.REGISTRY }}/certferry
          subject-digest: ${{ steps.image.outputs.digest }}
          sbom-path: certferry-${{ env.VERSION }}.spdx.json
          push-to-registry: true
      - name: Attest where the command came from
        uses: actions/attest@v4
        with:
          subject-path: certferry-${{ env.VERSION }}.tgz
      - name: Attest what is bundled into the command
        uses: actions/attest@v4
        with:
          subject-path: certferry-${{ env.VERSION }}.tgz
          sbom-path: certferry-${{ env.VERSION }}.spdx.json
      - name: Publish the command
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'See CHANGELOG.md for what is new, and how to upgrade.' \
            "certferry-$VERSION.tgz" "certferry-$VERSION.spdx.json"
      - name: Publish the charts, pointing at that image
        run: |
          yq -i '.image.repository = strenv(REGISTRY) + "/certferry"' charts/certferry/values.yaml
          yq -i '.certferry.image.repository = strenv(REGISTRY) + "/certferry"' charts/injector/values.yaml
          for chart in certferry injector; do
            helm package "charts/$chart" --destination "$RUNNER_TEMP"
            helm push "$RUNNER_TEMP/$chart-$VERSION.tgz" "oci://$REGISTRY/charts"
          done

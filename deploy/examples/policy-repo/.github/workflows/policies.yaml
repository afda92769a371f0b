name: policies
on: [pull_request]
permissions:
  contents: read
  actions: read # the upload needs it in a private repository
  security-events: write # to show denials in the pull request
env:
  # The image that your cluster runs, so that CI has the same bundled backends.
  IMAGE: registry.example.com/admitgate:v1
jobs:
  policies:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Take admitgate from its image
        run: sudo docker cp "$(docker create "$IMAGE")":/admitgate /usr/local/bin/admitgate
      - name: Validate the Backends
        run: admitgate check --backends policies
      - name: Run the cases
        run: admitgate test --backends policies cases
      - name: Check the manifests
        run: admitgate check --backends policies --strict -R manifests -o sarif > admitgate.sarif
      - if: ${{ !cancelled() && hashFiles('admitgate.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: admitgate.sarif

#!/usr/bin/env bash
# Builds the image as a tarball: build.sh TAG ARCH FILE. `make image` runs it
# from the top of the repository, with CRANE set. It needs GNU tar.
set -euo pipefail
tag=$1 arch=$2 file=$3

roots=${CA_ROOTS:-$(dirname "$CRANE")/../ssl/cacert.pem}
[[ -n ${CA_ROOTS:-} || -f $roots ]] || roots=/etc/ssl/certs/ca-certificates.crt
if [[ ! -f $roots ]]; then
	echo "There are no public CAs at $roots: set CA_ROOTS to a PEM file." >&2
	exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root/etc/ssl/certs" "$work/image" "$(dirname "$file")"

# pack FOLDER FILE writes the same bytes whoever runs it, and whenever.
pack() {
	(cd "$1" && tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX -- *) >"$2"
}

CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -o "$work/root/" ./cmd/admitgate ./cmd/admitgate-backend
cp "$roots" "$work/root/etc/ssl/certs/ca-certificates.crt"
pack "$work/root" "$work/layer.tar"
"$CRANE" append --new_layer "$work/layer.tar" --new_tag "$tag" --output "$work/bare.tar"

# crane sets an entry point and a user only on an image in a registry, so they
# are written into the tarball's configuration here, which is named by its digest.
tar --extract --file "$work/bare.tar" --directory "$work/image"
bare=$(basename "$work"/image/sha256:*)
sed -e "s|\"architecture\":\"\"|\"architecture\":\"$arch\"|" -e 's|"os":""|"os":"linux"|' \
	-e 's|"config":{}|"config":{"User":"65532:65532","Entrypoint":["/admitgate"],"WorkingDir":"/"}|' \
	"$work/image/$bare" >"$work/config"
config=sha256:$(sha256sum "$work/config" | cut -d ' ' -f 1)
rm "$work/image/$bare"
mv "$work/config" "$work/image/$config"
sed -i "s|$bare|$config|" "$work/image/manifest.json"
pack "$work/image" "$file"

"$CRANE" validate --tarball "$file"

#!/usr/bin/env bash
# Writes a release into bin/release-VERSION. `make release` runs it from the top of the repository, with the settings
# and the tools' paths in the environment. The version is written into copies, so no tracked file changes.
set -euo pipefail

mkdir -p bin
work=$(mktemp -d "$PWD/bin/.release.XXXXXX")
trap 'rm -rf "$work"' EXIT
# $out becomes the release once it is complete. $contents holds what the SBOM describes, unpacked.
out=$work/out contents=$work/contents
mkdir "$out" "$contents"

# replace FILE SCRIPT edits a file with sed, and fails if that changes nothing.
replace() {
	sed -E "$2" "$1" >"$work/replaced"
	if cmp -s "$1" "$work/replaced"; then
		echo "make release: ${1#"$work"/} has no line for: $2" >&2
		exit 1
	fi
	mv "$work/replaced" "$1"
}

build_programs() {
	local platform folder
	for platform in $PLATFORMS; do
		folder=$contents/${platform/\//-}
		# The linker drops the debugging data, so the compiler need not write it.
		GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -gcflags=all=-dwarf=false \
			-ldflags="-s -w -X $(go list -m)/internal/version.release=$VERSION" -o "$folder/" ./cmd/...
		# The two links make it a kubectl plugin. They are only for the archive: the image would get two more copies.
		ln -s admitgate "$folder/kubectl-admitgate"
		ln -s admitgate "$folder/kubectl_complete-admitgate"
		deploy/image/pack.sh "$folder" | gzip >"$out/admitgate-$VERSION-${folder##*/}.tar.gz"
		rm "$folder"/kubectl*
	done
}

build_image() {
	local folder sources=()
	for folder in "$contents"/linux-*; do
		sources+=("${folder##*-}=$folder")
	done
	deploy/image/build.sh oci "admitgate:$VERSION" "$out/admitgate-$VERSION-image.tar" "${sources[@]}"
}

build_charts() {
	cp -RL deploy/helm "$work/helm"
	if [[ -n $IMAGE_REPOSITORY ]]; then
		replace "$work/helm/admitgate/values.yaml" \
			"/^image:/,/^  repository:/s|^  repository:.*|  repository: $IMAGE_REPOSITORY|"
	fi
	"$HELM" package "$work"/helm/{admitgate,backend} --version "$VERSION" --app-version "$VERSION" \
		--destination "$out" >/dev/null
}

build_python_sdk() {
	mkdir "$work/python"
	cp -R services/python/src "$work/python"
	sed "s/^version = .*/version = \"$VERSION\"/" services/python/pyproject.toml >"$work/python/pyproject.toml"
	"$PYTHON" -m pip wheel --quiet --disable-pip-version-check --no-index --no-deps --no-build-isolation \
		--wheel-dir "$out" "$work/python"
	"$PYTHON" -m zipfile --extract "$out"/*.whl "$contents/python"
}

build_node_sdk() {
	mkdir "$work/node" "$contents/node"
	cp -R services/node/{package.json,tsconfig.json,src} "$work/node"
	ln -s "$PWD/services/node/node_modules" "$work/node"
	(
		cd "$work/node"
		export npm_config_update_notifier=false
		npm pkg set "version=$VERSION"
		npm pack --loglevel=error --foreground-scripts=false --pack-destination "$out" >/dev/null
	)
	tar --extract --gzip --file "$out/admitgate-sdk-$VERSION.tgz" --directory "$contents/node"
}

build_sbom() {
	SYFT_CHECK_FOR_APP_UPDATE=false "$SYFT" scan "dir:$contents" --quiet \
		--select-catalogers +javascript-package-cataloger --source-name admitgate --source-version "$VERSION" \
		--output "spdx-json=$out/admitgate-$VERSION.spdx.json"
}

for part in charts python_sdk node_sdk programs image sbom; do
	echo "Building the ${part/_/ } of $VERSION"
	"build_$part"
done
(cd "$out" && sha256sum -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$out"

rm -rf "bin/release-$VERSION"
mv "$out" "bin/release-$VERSION"
ls -1 "bin/release-$VERSION"/*

# The cluster and the traffic that docs/rollout.md describes.

# be_patient FILE lets the backend in the file answer on a busy machine.
be_patient() { echo '  timeout: 20s' >> "$1"; }

# try_pod IMAGE prints the answer to a dry run, which may be a refusal.
try_pod() { kubectl -n shop run try --image="$1" --dry-run=server 2>&1 || true; }

case $1 in
start)
	be_patient registries.yaml
	kubectl create namespace shop
	kubectl -n shop create deployment metrics --image=quay.io/metrics:1 --replicas=2
	kubectl -n shop run web --image=example.com/web:1
	kubectl -n shop run cache --image=redis:7
	kubectl -n shop run debug --image=ghcr.io/debug:1
	kubectl -n shop wait --for=jsonpath='{.status.replicas}'=2 deployment/metrics
	;;
shadow) be_patient shadow.yaml ;;
writes)
	try_pod example.com/web:1
	try_pod redis:7
	try_pod quay.io/metrics:1
	;;
changed)
	[[ $(try_pod redis:7) == *'denied the request: registries'* ]]
	[[ $(try_pod quay.io/metrics:1) == 'pod/try created (server dry run)' ]]
	;;
*) false ;;
esac

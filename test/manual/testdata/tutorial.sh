# What the tutorial's test adds to the page: proof that enforcing stops nothing that was already running.

# await_pods NAMESPACE SELECTOR COUNT waits until so many Pods match.
await_pods() {
	local deadline=$((SECONDS + 90))
	until [[ $(kubectl -n "$1" get pods --selector="$2" -o name | wc -l) == "$3" ]]; do
		((SECONDS < deadline)) || { echo "$1 does not have $3 Pods with $2"; return 1; }
		sleep 0.5
	done
}

case $1 in
before-the-policy)
	kubectl create namespace doomed
	kubectl -n doomed create deployment old --image=old
	kubectl -n doomed create job unfinished --image=old # Its Pod has a finalizer.
	kubectl create job batch --image=old
	await_pods shop app 3
	await_pods legacy app=ledger 1
	await_pods doomed '' 2
	await_pods default job-name=batch 1
	;;
enforced)
	kubectl delete namespace doomed --wait=false
	kubectl patch "$(kubectl get pods --selector=job-name=batch -o name)" --subresource=status \
		--patch='{"status": {"phase": "Succeeded"}}'
	[[ $(kubectl -n legacy run other --image=old 2>&1) == *'violates PodSecurity'* ]]
	;;
restarted)
	# No Pod turns ready without a kubelet, so a rollout keeps the old Pod beside the new one.
	await_pods legacy app=ledger 2
	# The repaired Pod is replaced, and so is the old one, as an existing violation.
	await_pods shop app=web 2
	kubectl -n shop delete pods --selector=app=web
	await_pods shop app=web 2
	;;
scaled)
	kubectl -n shop label pods --selector=app=reports team=finance
	await_pods shop app=reports,team=finance 1
	;;
deleted)
	await_pods shop app=reports 0
	kubectl wait --for=condition=Complete job/batch
	kubectl wait --for=delete namespace/doomed
	;;
*) false ;;
esac

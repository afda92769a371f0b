# The cluster that docs/exceptions.md describes.

case $1 in
before-the-policy)
	kubectl create namespace shop
	kubectl create namespace legacy
	kubectl -n shop create deployment old --image=old:latest
	kubectl -n shop wait --for=jsonpath='{.status.replicas}'=1 deployment/old
	;;
be-patient)
	kubectl patch admissionbackend images --type=merge --patch='{"spec": {"timeout": "20s"}}'
	kubectl wait --for=condition=Ready admissionbackend/images
	;;
restarted)
	# The controller's new Pod is admitted. No Pod turns ready without a kubelet, so the old one stays beside it.
	kubectl -n shop wait --for=jsonpath='{.status.replicas}'=2 deployment/old
	;;
*) false ;;
esac

# The check of test/nativehook, as OPA's default decision.
package system

refusals contains message if {
	some list in ["initContainers", "containers"]
	some container in input.request.object.spec[list]
	not tagged(container.image)
	message := sprintf("image %q needs a tag other than latest", [container.image])
}

tagged(image) if {
	parts := split(image, "/")
	not split(parts[count(parts) - 1], ":")[1] in {"", "latest"}
	contains(parts[count(parts) - 1], ":")
}

response := {"uid": input.request.uid, "allowed": true} if {
	count(refusals) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"message": concat(", ", refusals)}}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

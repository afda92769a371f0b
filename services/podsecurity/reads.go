package podsecurity

import (
	"slices"

	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

// knownUpTo is the newest version whose revisions of the checks are in knownReads.
var knownUpTo = api.MajorMinorVersion(1, 37)

// knownReads is what each check looks at, in any of its revisions.
var knownReads = map[policy.CheckID][]string{
	"allowPrivilegeEscalation":   append(inContainers("securityContext/allowPrivilegeEscalation"), "/spec/os"),
	"appArmorProfile":            append(inSecurityContexts("appArmorProfile"), "/metadata/annotations"),
	"capabilities_baseline":      inContainers("securityContext/capabilities/add"),
	"capabilities_restricted":    append(inContainers("securityContext/capabilities"), "/spec/os"),
	"hostNamespaces":             {"/spec/hostIPC", "/spec/hostNetwork", "/spec/hostPID"},
	"hostPathVolumes":            {"/spec/volumes/*/name", "/spec/volumes/*/hostPath"},
	"hostPorts":                  inContainers("ports/*/hostPort"),
	"hostProbesAndHostLifecycle": inContainers("livenessProbe", "readinessProbe", "startupProbe", "lifecycle"),
	"privileged":                 inContainers("securityContext/privileged"),
	"procMount":                  append(inContainers("securityContext/procMount"), "/spec/hostUsers"),
	"procMount_restricted":       inContainers("securityContext/procMount"),
	"restrictedVolumes":          {"/spec/volumes"},
	"runAsNonRoot":               append(inSecurityContexts("runAsNonRoot"), "/spec/hostUsers"),
	"runAsUser":                  append(inSecurityContexts("runAsUser"), "/spec/hostUsers"),
	"seLinuxOptions":             inSecurityContexts("seLinuxOptions"),
	"seccompProfile_baseline":    append(inSecurityContexts("seccompProfile"), "/metadata/annotations"),
	"seccompProfile_restricted":  append(inSecurityContexts("seccompProfile"), "/spec/os"),
	"sysctls":                    {"/spec/securityContext/sysctls"},
	"windowsHostProcess":         inSecurityContexts("windowsOptions/hostProcess"),
}

// readsOf returns the fields that a check reads. A check or a revision that knownReads lacks gets all that
// a check can be shown.
func readsOf(id policy.CheckID, revision api.Version) []string {
	if knownReads[id] == nil || knownUpTo.Older(revision) {
		return []string{"/metadata", "/spec"}
	}
	return knownReads[id]
}

// inContainers includes the containers' names, which the messages give.
func inContainers(fields ...string) (pointers []string) {
	for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
		for _, field := range slices.Concat([]string{"name"}, fields) {
			pointers = append(pointers, "/spec/"+list+"/*/"+field)
		}
	}
	return pointers
}

func inSecurityContexts(field string) []string {
	return append(inContainers("securityContext/"+field), "/spec/securityContext/"+field)
}

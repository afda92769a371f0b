//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// refusal is in the message of every validator.
const refusal = "needs a tag other than latest"

// direct returns a set-up that sends reviews of distinct Pods straight to a server.
func (b *bench) direct(name string, server *harness.Process) *setUp {
	return &setUp{
		name: name, pods: distinct, client: b.newClient(b.ca.ClientConfig()),
		pids: map[string][]int{"server": {server.PID()}},
	}
}

func reviewPost(address, path string, review []byte) post {
	return post{url: "https://" + address + path + "?timeout=30s", body: review, want: []byte(`"allowed":true`)}
}

// validating is a gateway that has shown that each of its validators refuses.
func (b *bench) validating(name string, g *harness.Gateway, validators int) *setUp {
	s := b.direct(name, g.Process)
	s.gateway = g
	b.addValidation(s, reviewPost(g.Address, "/validate", b.podReview(0)), validators)
	return s
}

func (b *bench) addValidation(s *setUp, p post, refusals int) {
	b.wantRefusals(s, p, `"allowed":false`, refusals)
	s.posts = append(s.posts, p)
}

var badImages = []string{"proxy:latest", "proxy"}

// withImage replaces the image of the Pod's last container.
func (p post) withImage(image string) post {
	p.body = bytes.Replace(p.body, []byte("proxy:1.4.2"), []byte(image), 1)
	return p
}

// wantRefusals checks that each bad image gets a reply with the word, and at least so many refusals.
func (b *bench) wantRefusals(s *setUp, good post, word string, refusals int) {
	for _, image := range badImages {
		var reply bytes.Buffer
		if err := s.send(good.withImage(image), &reply); err == nil || !strings.Contains(reply.String(), word) ||
			strings.Count(reply.String(), refusal) < refusals {
			b.Fatalf("%s: want %d refusals of the image %s, got %v: %.1000s", s.name, refusals, image, err, &reply)
		}
	}
}

// mutating is a gateway that has shown that its patch adds the labels.
func (b *bench) mutating(name string, g *harness.Gateway, review []byte, keys []string) *setUp {
	s, p := b.direct(name, g.Process), reviewPost(g.Address, "/mutate", review)
	patch, err := jsonpatch.DecodePatch(g.Review(b, "/mutate", review).Patch)
	harness.Check(b, err)
	patched, err := patch.Apply(b.objectOf(review))
	harness.Check(b, err)
	b.wantLabels(s, patched, keys)
	s.gateway, s.posts = g, []post{p}
	return s
}

// wantLabels checks that a Pod has these labels set by mutators, and no others.
func (b *bench) wantLabels(s *setUp, object []byte, keys []string) {
	var pod corev1.Pod
	harness.Check(b, json.Unmarshal(object, &pod))
	for _, key := range keys {
		if pod.Labels[key] != "yes" {
			b.Fatalf("%s: the label %s was not set", s.name, key)
		}
	}
	if set := bytes.Count(object, []byte(`:"yes"`)); set != len(keys) {
		b.Fatalf("%s: %d labels were set, want %d", s.name, set, len(keys))
	}
}

//go:build linux

package bench

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/admitgate/admitgate/internal/harness"
)

// busy is the number of clients in a row that measures under load.
const busy = 16

// post is a request that is ready to send.
type post struct {
	url  string
	body []byte
	want []byte // is in a good reply, and in no other
}

// setUp is one side of a comparison.
type setUp struct {
	name   string
	pods   podKind
	client *http.Client
	posts  []post           // one operation is all of them in turn
	pids   map[string][]int // by kind of process; "server" is the one that terminates a review
	// gateway, if set, has its reuse of answers checked.
	gateway *harness.Gateway
	// before, if set, is the first step of each operation.
	before func() error
}

// through notes the gateway that terminates the set-up's reviews.
func (s *setUp) through(g *harness.Gateway) {
	s.gateway = g
	s.pids["server"] = []int{g.PID()}
}

// sample is one round of one set-up.
type sample struct {
	pods    podKind
	clients int
	rate    float64            // operations a second
	latency float64            // the median, in milliseconds
	cpu     map[string]float64 // microseconds for an operation, by kind of process
	peak    float64            // MiB that the server has had resident, since its start
}

// newClient speaks HTTP/1.1, as kube-apiserver does to a webhook.
func (b *bench) newClient(config *tls.Config) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: config, MaxIdleConnsPerHost: busy, DisableCompression: true, Protocols: &http.Protocols{},
	}
	transport.Protocols.SetHTTP1(true)
	b.Cleanup(transport.CloseIdleConnections)
	transport.ResponseHeaderTimeout = harness.Patience
	return &http.Client{Transport: transport}
}

// send leaves the reply in a buffer of the caller's, and decodes nothing: the
// clients share their cores with what they measure.
func (s *setUp) send(p post, reply *bytes.Buffer) error {
	if s.pods != repeated {
		p.body = withNewSerial(p.body)
	}
	response, err := s.client.Post(p.url, "application/json", bytes.NewReader(p.body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply.Reset()
	if _, err := reply.ReadFrom(response.Body); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices || !bytes.Contains(reply.Bytes(), p.want) {
		return fmt.Errorf("%s: want success with %s, got %s: %.1000s", s.name, p.want, response.Status, reply)
	}
	return nil
}

func (s *setUp) operate(reply *bytes.Buffer) error {
	if s.before != nil {
		if err := s.before(); err != nil {
			return err
		}
	}
	for _, p := range s.posts {
		if err := s.send(p, reply); err != nil {
			return err
		}
	}
	return nil
}

// load has each client send operations back to back, at least one, and returns their milliseconds.
func (s *setUp) load(clients int, length time.Duration) ([]float64, error) {
	end, took := time.Now().Add(length), make([][]float64, clients)
	var all errgroup.Group
	for i := range clients {
		all.Go(func() error {
			var reply bytes.Buffer
			for start := time.Now(); took[i] == nil || start.Before(end); start = time.Now() {
				if err := s.operate(&reply); err != nil {
					return err
				}
				took[i] = append(took[i], time.Since(start).Seconds()*1e3)
			}
			return nil
		})
	}
	err := all.Wait()
	return slices.Concat(took...), err
}

func (b *bench) cpuByKind(s *setUp) map[string]time.Duration {
	used := map[string]time.Duration{"client": harness.CPU(b, os.Getpid())}
	for kind, pids := range s.pids {
		for _, pid := range pids {
			used[kind] += harness.CPU(b, pid)
		}
	}
	return used
}

func (b *bench) sample(s *setUp, clients int) sample {
	before, start := b.cpuByKind(s), time.Now()
	took, err := s.load(clients, b.round)
	elapsed, after := time.Since(start), b.cpuByKind(s)
	harness.Check(b, err)

	count := float64(len(took))
	result := sample{
		pods: s.pods, clients: clients, rate: count / elapsed.Seconds(), latency: median(took),
		cpu: map[string]float64{},
	}
	for kind := range after {
		result.cpu[kind] = float64((after[kind] - before[kind]).Microseconds()) / count
	}
	if server := s.pids["server"]; server != nil {
		result.peak = float64(harness.PeakMemory(b, server[0])) / (1 << 20)
	}
	return result
}

// interleave warms the set-ups up, and returns the rounds of each. They take turns, in an order
// that rotates, so that a change in the machine's speed affects all alike.
func (b *bench) interleave(clients int, setUps ...*setUp) map[*setUp][]sample {
	if b.quick {
		clients = min(clients, 4)
	}
	hitsBefore := map[*setUp]float64{}
	for _, s := range setUps {
		hitsBefore[s] = b.hits(s)
		_, err := s.load(clients, b.round*2/3)
		harness.Check(b, err)
	}
	samples := map[*setUp][]sample{}
	for round := range b.rounds {
		for i := range setUps {
			s := setUps[(round+i)%len(setUps)]
			samples[s] = append(samples[s], b.sample(s, clients))
		}
	}
	for _, s := range setUps {
		b.checkHits(s, b.hits(s)-hitsBefore[s])
	}
	return samples
}

// explained is interleave for writes through the apiserver. It also reports where the CPU of each set-up goes.
func (b *bench) explained(clients int, setUps ...*setUp) map[*setUp][]sample {
	got := b.interleave(clients, setUps...)
	for _, s := range setUps {
		b.explain(s.name, got[s])
	}
	return got
}

// hits returns how many answers the set-up's gateway has reused.
func (b *bench) hits(s *setUp) float64 {
	if s.gateway == nil {
		return 0
	}
	return s.gateway.Metric(b, "admitgate_backend_reused_answers_total")
}

// checkHits fails a set-up that has not measured what its row says about its Pods.
func (b *bench) checkHits(s *setUp, hits float64) {
	if s.pods != repeated && hits > 0 {
		b.Fatalf("%s: the requests should be distinct, but %v answers were reused", s.name, hits)
	}
	if s.pods == repeated && s.gateway != nil && hits == 0 {
		b.Fatalf("%s: the Pods are repeated, but no answer was reused", s.name)
	}
}

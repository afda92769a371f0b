package certs

import (
	"crypto/x509"
	"maps"
	"slices"
	"time"
)

// timedCAs is a set of CAs, each with a time.
type timedCAs map[string]timedCA

type timedCA struct {
	ca *x509.Certificate
	at time.Time
}

func (d timedCAs) set(at time.Time, cas ...*x509.Certificate) {
	for _, ca := range cas {
		d[string(ca.Raw)] = timedCA{ca, at}
	}
}

// expire drops the CAs whose time lies further back than age.
func (d timedCAs) expire(age time.Duration) {
	maps.DeleteFunc(d, func(_ string, entry timedCA) bool { return time.Since(entry.at) > age })
}

// olderThan returns the CAs whose time lies at least age back, always in the same order.
func (d timedCAs) olderThan(age time.Duration) Bundle {
	var b Bundle
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if time.Since(d[key].at) >= age {
			b = append(b, d[key].ca)
		}
	}
	return b
}

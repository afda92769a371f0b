package cluster

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Metadata is an object's metadata, with the form in which a backend gets it.
type Metadata struct {
	metav1.PartialObjectMetadata
	JSON []byte
}

// NewMetadata leaves out managedFields and the last-applied annotation, which
// repeat the rest of the object.
func NewMetadata(apiVersion, kind string, meta metav1.ObjectMeta) (*Metadata, error) {
	meta.ManagedFields = nil
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	m := &Metadata{
		PartialObjectMetadata: metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: meta,
		},
	}
	var err error
	m.JSON, err = json.Marshal(m.PartialObjectMetadata)
	return m, err
}

// NewParent returns the metadata of a subresource's parent.
func NewParent(meta metav1.ObjectMeta) (*Metadata, error) {
	return NewMetadata(metav1.SchemeGroupVersion.String(), "PartialObjectMetadata", meta)
}

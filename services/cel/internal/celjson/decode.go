// Package celjson decodes JSON into immutable CEL values, which evaluations can share.
package celjson

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"golang.org/x/sync/singleflight"

	"github.com/admitgate/admitgate/services/internal/decoded"
)

// errNotJSON stands in for the decoder's error, which may quote a value.
var errNotJSON = errors.New("the request holds JSON that is not valid")

// Decode reads JSON with the meaning that sdk.Decode gives it. Empty data gives null, and invalid JSON an error value.
func Decode(data []byte) ref.Val {
	if len(data) == 0 {
		return types.NullValue
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true))
	value, err := readValue(decoder)
	if err != nil {
		return types.WrapErr(errNotJSON)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return types.WrapErr(errNotJSON)
	}
	return value
}

// MinSharedBytes is the size from which decoding takes long enough for other calls to arrive.
const MinSharedBytes = 32 << 10

// decoding is the large objects that are being decoded. It keeps nothing afterwards.
var decoding singleflight.Group

// DecodeShared decodes once for all the Backends that are given the same bytes in one shared call,
// or the same large object at the same time.
func DecodeShared(ctx context.Context, variable string, data []byte) ref.Val {
	var value ref.Val
	if len(data) < MinSharedBytes {
		value = decoded.Once(ctx, data, Decode)
	} else {
		shared, _, _ := decoding.Do(variable+string(data), func() (any, error) { return Decode(data), nil })
		value = shared.(ref.Val)
	}
	if types.IsError(value) {
		return types.WrapErr(errNotJSON) // An evaluation writes to an error, so each needs its own.
	}
	return value
}

func readValue(decoder *jsontext.Decoder) (ref.Val, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readMap(decoder)
	case '[':
		return readList(decoder)
	case '"':
		return types.String(token.String()), nil
	case 't', 'f':
		return types.Bool(token.Bool()), nil
	case '0':
		if whole, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return types.Int(whole), nil
		}
		number, err := strconv.ParseFloat(token.String(), 64)
		return types.Double(number), err
	}
	return types.NullValue, nil
}

func readMap(decoder *jsontext.Decoder) (ref.Val, error) {
	var members []Member
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			return NewMap(members), nil
		}
		name := token.String()
		value, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		members = push(members, Member{name, value})
	}
}

func readList(decoder *jsontext.Decoder) (ref.Val, error) {
	var items []ref.Val
	for decoder.PeekKind() != ']' {
		item, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		items = push(items, item)
	}
	_, err := decoder.ReadToken()
	return types.NewRefValList(types.DefaultTypeAdapter, items), err
}

// push doubles a long list too, where append would allocate five times its size.
func push[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list))
	}
	return append(list, item)
}

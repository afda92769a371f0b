package pod

import (
	"cmp"
	// A digest is valid only if its algorithm is linked.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"reflect"

	"github.com/distribution/reference"
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// maxReferenceBytes is more than the longest name, tag and digest. It bounds the time of the parser.
const maxReferenceBytes = 1024

var imageType = types.NewOpaqueType("admitgate.Image")

// image is an image reference as the kubelet reads it. An untagged one without a digest has the tag latest.
type image struct{ registry, repository, tag, digest, full string }

func parseImage(text string) (image, error) {
	if len(text) > maxReferenceBytes {
		return image{}, errors.New("it is too long")
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return image{}, err
	}
	named = reference.TagNameOnly(named)
	parsed := image{registry: reference.Domain(named), repository: reference.Path(named), full: named.String()}
	if tagged, ok := named.(reference.Tagged); ok {
		parsed.tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		parsed.digest = digested.Digest().String()
	}
	return parsed, nil
}

func imageFunctions() []celgo.EnvOption {
	ofText := func(name string, result *celgo.Type, answer func(text string) ref.Val) celgo.EnvOption {
		return celgo.Function(name, celgo.Overload("string_"+name, []*celgo.Type{celgo.StringType}, result,
			celgo.UnaryBinding(func(text ref.Val) ref.Val { return answer(string(text.(types.String))) })))
	}
	ofImage := func(answer func(image) any) celgo.OverloadOpt {
		return celgo.UnaryBinding(func(i ref.Val) ref.Val {
			return types.DefaultTypeAdapter.NativeToValue(answer(i.(image)))
		})
	}
	method := func(name string, result *celgo.Type, answer func(image) any) celgo.EnvOption {
		return celgo.Function(name,
			celgo.MemberOverload("image_"+name, []*celgo.Type{imageType}, result, ofImage(answer)))
	}
	return []celgo.EnvOption{
		ofText("image", imageType, func(text string) ref.Val {
			parsed, err := parseImage(text)
			if err != nil {
				return types.NewErr("%.300q is not an image reference: %v", text, err)
			}
			return parsed
		}),
		ofText("isImage", celgo.BoolType, func(text string) ref.Val {
			_, err := parseImage(text)
			return types.Bool(err == nil)
		}),
		method("registry", celgo.StringType, func(i image) any { return i.registry }),
		method("repository", celgo.StringType, func(i image) any { return i.repository }),
		method("tag", celgo.StringType, func(i image) any { return i.tag }),
		method("digest", celgo.StringType, func(i image) any { return i.digest }),
		method("identifier", celgo.StringType, func(i image) any { return cmp.Or(i.digest, i.tag) }),
		method("containsDigest", celgo.BoolType, func(i image) any { return i.digest != "" }),
		celgo.Function(overloads.TypeConvertString, celgo.Overload("image_to_string", []*celgo.Type{imageType},
			celgo.StringType, ofImage(func(i image) any { return i.full }))),
	}
}

func (i image) Type() ref.Type { return imageType }
func (i image) Value() any     { return i }

func (i image) Equal(other ref.Val) ref.Val {
	o, isImage := other.(image)
	return types.Bool(isImage && i == o)
}

func (i image) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("type conversion error from '%s' to '%v'", imageType, to)
}

func (i image) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return imageType
	}
	return types.NewErr("type conversion error from '%s' to '%s'", imageType, to)
}

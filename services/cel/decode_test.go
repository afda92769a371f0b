package cel

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/cel/internal/celjson"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestDecodedValuesActAsGoMapsDo(t *testing.T) {
	data := []byte(
		`{"z":1,"m":{"b":[1,{"c":null}],"a":"x"},"z":2,"":0,"same":{"a":"x","b":[1.0,{"c":null}]},"empty":{},"none":[],
		"n":[9007199254740993,-0,1.0,1e3,9223372036854775808],"text":"` + "\xff" + `\ud800\n"}`)
	native, err := sdk.Decode[any](data)
	harness.Check(t, err)
	c := mustCompiler(t)
	for _, text := range []string{
		"object", "size(object)", "object.absent", "object[0]", "object[?0]", "0 in object", "'' in object",
		"has(object.m.a)", "has(object.z.a)", "object.m.b[2]",
		"object.m == object.same", "object.m == object.empty", "object.empty == {}",
		"{'a': dyn('x'), 'b': object.m.b} == object.m", "object.empty == object.none",
		"object.m in [object.same]", "object.m in ['a', 'b']", "type(object.m)", "string(object.m)",
		"object.m + object.m", "object.none + object.n", "object.n.max()",
		"object.map(k, k).sort()", "object.m.transformMap(k, v, [v])", "[0].transformMapEntry(i, v, object.m)",
		"'%s'.format([object.empty])", "'%s'.format([object.m])",
		"optional.ofNonZeroValue(object.empty).hasValue()", "optional.ofNonZeroValue(object.none).hasValue()",
		"[object.m, object.same].distinct().size()",
		"sets.equivalent([object.m], [object.same])", "[object.m.b, object.n].flatten()",
		"google.protobuf.Struct{fields: object.m}",
	} {
		e, err := c.compileVariable(text)
		harness.Check(t, err)
		got, _, _ := e.program.Eval(map[string]any{"object": celjson.Decode(data)})
		want, _, _ := e.program.Eval(map[string]any{"object": *native})
		if show(got) != show(want) {
			t.Errorf("%s: got %s, want %s", text, show(got), show(want))
		}
	}
	for _, broken := range []string{`{"a":[31337,`, `{"a"}`, `[1}`, `{} 1`, `1e999`, " "} {
		if got := celjson.Decode([]byte(broken)); !types.IsError(got) {
			t.Errorf("%s: got %v", broken, got)
		}
	}
}

func TestOnlyTheSameBytesShareADecoding(t *testing.T) {
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			want := types.Int(i % 4)
			data := fmt.Appendf(nil, `{"padding":[%s0],"n":%d}`, strings.Repeat("0,", celjson.MinSharedBytes), want)
			got := celjson.DecodeShared(t.Context(), "object", data).(*celjson.Map).Get(types.String("n"))
			if got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
	all.Wait()
}

func BenchmarkDecode(b *testing.B) {
	for _, keys := range []int{6000, 60_000} {
		var members strings.Builder
		for i := range keys {
			fmt.Fprintf(&members, `"key-%06d":"v",`, i)
		}
		data := []byte(`{"data":{` + members.String() + `"last":""}}`)
		b.Run(fmt.Sprint("sorted/", keys), func(b *testing.B) {
			for b.Loop() {
				celjson.Decode(data)
			}
		})
		b.Run(fmt.Sprint("go-maps/", keys), func(b *testing.B) {
			for b.Loop() {
				_, err := sdk.Decode[any](data)
				harness.Check(b, err)
			}
		})
	}
}

package meter

import (
	"math/bits"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/pod"
)

// demandOf returns the check of what a function is about to take. One that is
// not named here may walk its arguments once, and turn their text into runes.
func demandOf(function string) func(*Meter, []ref.Val) {
	switch function {
	case overloads.Size, overloads.TypeConvertDyn, overloads.TypeConvertType, overloads.Contains, overloads.StartsWith,
		overloads.EndsWith, pod.AllContainers,
		"optional.of", "optional.ofNonZeroValue", "hasValue", "value", "first", "last", "matches", "find", "findAll":
		return func(*Meter, []ref.Val) {}
	case operators.Equals, operators.NotEquals:
		return beforeEquals
	case operators.In:
		return beforeIn
	case operators.Add:
		return beforeAdd
	case complexity.MapInsert:
		return beforeMapInsert
	case "sets.contains", "sets.intersects", "sets.equivalent", "distinct":
		return beforeComparingPairs
	case "sort", "@sortByAssociatedKeys":
		return beforeSort
	case "lists.range":
		return beforeRange
	case "flatten":
		return beforeFlatten
	case "indexOf", "lastIndexOf":
		return beforeIndexOf
	case "replace":
		return beforeReplace
	case "split":
		return beforeSplit
	case "join":
		return beforeJoin
	case "format":
		return beforeFormat
	case "quantity", "isQuantity":
		return beforeQuantity
	case "semver", "isSemver", "validate":
		return beforeParsingParts
	}
	return beforeAny
}

// buildsNothing has the functions whose result is a part of an argument, or is counted beforehand.
var buildsNothing = map[string]bool{
	overloads.TypeConvertDyn: true, overloads.TypeConvertType: true, operators.Add: true,
	complexity.MapInsert: true, "value": true, "first": true, "last": true, "min": true, "max": true,
}

// resultBytes is what a function's new value keeps.
func (m *Meter) resultBytes(result ref.Val, args []ref.Val) int {
	switch result.(type) {
	case types.String, types.Bytes:
		return textLength(result)
	case traits.Lister:
		return ListBytes(length(result))
	case traits.Mapper:
		e := m.measure(result)
		return mapBytes + e.Values*entryBytes + e.TextBytes
	case *types.Optional:
		return itemBytes
	}
	// The rest are parsed, as a URL is, or are numbers of many digits.
	const parsedBytes, bytesPerCharacter = 512, 16
	return parsedBytes + bytesPerCharacter*textLength(args[0])
}

func beforeAny(m *Meter, args []ref.Val) {
	const runesAndCopy = 5
	for _, arg := range args {
		m.needBytes(runesAndCopy * textLength(arg))
		needSteps(m.measure(arg).Steps())
	}
}

// beforeEquals passes if either side is small, since a comparison ends with the smaller.
func beforeEquals(m *Meter, args []ref.Val) {
	for _, arg := range args {
		if _, isOptional := arg.(*types.Optional); !isOptional && length(arg) == 0 {
			return
		}
	}
	if m.measure(args[0]).Steps() > maxSteps {
		needSteps(m.measure(args[1]).Steps())
	}
}

func beforeIn(m *Meter, args []ref.Val) {
	if _, isList := args[1].(traits.Lister); isList && m.measure(args[0]).Steps()*length(args[1]) > maxSteps {
		needSteps(m.measure(args[1]).Steps())
	}
}

func beforeAdd(m *Meter, args []ref.Val) {
	for _, arg := range args {
		m.Build(length(arg)*itemBytes + textLength(arg))
	}
	if _, isList := args[0].(traits.Lister); isList {
		m.Build(listBytes)
	}
}

// beforeAppend has an accumulator, and a list of one item.
func beforeAppend(m *Meter, _ []ref.Val) {
	m.Build(itemBytes)
}

// beforeMapInsert has an accumulator, and then a key with its value or a map.
func beforeMapInsert(m *Meter, args []ref.Val) {
	if len(args) == 3 {
		m.Build(entryBytes)
		return
	}
	m.Build(length(args[1]) * entryBytes)
}

func beforeComparingPairs(m *Meter, args []ref.Val) {
	these := args[0]
	those := args[len(args)-1]
	needSteps(min(m.measure(these).Steps()*length(those), m.measure(those).Steps()*length(these)))
}

func beforeSort(m *Meter, args []ref.Val) {
	keys := args[len(args)-1]
	needSteps(m.measure(keys).Steps() * bits.Len(uint(length(keys))))
}

func beforeRange(m *Meter, args []ref.Val) {
	count, _ := args[0].(types.Int)
	m.needBytes(int(min(max(count, 0), MaxBuiltBytes)) * itemBytes)
}

func beforeFlatten(m *Meter, args []ref.Val) {
	e := m.measure(args[0])
	m.needBytes(e.Values * itemBytes)
	needSteps(e.Values * e.depth) // Each level copies what is below it.
}

func beforeIndexOf(m *Meter, args []ref.Val) {
	const runesPerStep = 32
	beforeAny(m, args)
	needSteps(textLength(args[0]) * textLength(args[1]) / runesPerStep)
}

// occurrences counts the second argument in the first, up to the limit that an argument may give.
func occurrences(args []ref.Val) int {
	text, _ := args[0].(types.String)
	part, _ := args[1].(types.String)
	count := strings.Count(string(text), string(part))
	if limit, ok := args[len(args)-1].(types.Int); ok && limit >= 0 {
		return min(count, int(limit))
	}
	return count
}

func beforeReplace(m *Meter, args []ref.Val) {
	m.needBytes(textLength(args[0]) + occurrences(args)*textLength(args[2]))
}

func beforeSplit(m *Meter, args []ref.Val) {
	m.needBytes(occurrences(args) * itemBytes)
}

func beforeJoin(m *Meter, args []ref.Val) {
	e := m.measure(args[0])
	needSteps(e.Steps())
	m.needBytes(e.TextBytes + length(args[0])*textLength(args[len(args)-1]))
}

var precisions = regexp.MustCompile(`%\.([0-9]+)`)

func beforeFormat(m *Meter, args []ref.Val) {
	// A double can have 309 digits, and a byte that is quoted becomes four.
	const valueBytes, quotedBytes = 320, 4
	e := m.measure(args[1])
	bytes := textLength(args[0])*itemBytes + e.Values*valueBytes + e.TextBytes*quotedBytes
	m.needBytes(bytes)
	needSteps(bytes / bytesPerStep * e.depth) // Each level copies what is below it.
	text, _ := args[0].(types.String)
	for _, clause := range precisions.FindAllStringSubmatch(string(text), -1) {
		digits, _ := strconv.Atoi(clause[1])
		bytes += min(digits, MaxBuiltBytes)
	}
	m.needBytes(bytes)
}

// beforeQuantity bounds the digits, all of which a quantity writes out when it is rounded or compared.
func beforeQuantity(m *Meter, args []ref.Val) {
	const maxDigits = 1000
	beforeAny(m, args)
	text, _ := args[0].(types.String)
	suffix := strings.TrimLeft(string(text), "+-.0123456789")
	exponent, _ := strconv.Atoi(strings.TrimLeft(suffix, "eE"))
	if len(text)-len(suffix) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		stopAsTooCostly("a quantity has too many digits")
	}
}

// beforeParsingParts is for a function that splits its text at each dot.
func beforeParsingParts(m *Meter, args []ref.Val) {
	for _, arg := range args {
		m.needBytes(textLength(arg) * itemBytes)
	}
}

package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/admitgate/admitgate/internal/manifest"
)

const (
	clean = "kind: A\nsize: 9007199254740993\ntext: |\n  é\n---\nkind: B\n"
	a, b  = `{"kind":"A","size":9007199254740993,"text":"é\n"}`, `{"kind":"B"}`
)

func TestEveryWayToSaveAFileReadsTheSame(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"end markers":      strings.ReplaceAll(clean, "---", "...\n---") + "...\n",
		"BOM":              "\uFEFF---\n" + clean,
		"UTF-16":           utf16,
		"empty documents":  "# top\n---\n---\n" + clean + "--- # end\n\n# nothing\n",
		"no final newline": strings.TrimSpace(clean),
		"JSON in a row":    "\uFEFF" + a + "\r\n" + b,
		"JSON documents":   "---\n" + a + "\n---\n" + b,
		"JSON and comment": a + "\n# the next\n---\n" + b,
		"nested Lists":     `{"kind":"List","items":[` + a + `,{"kind":"List","items":[` + b + `]}]}`,
		"an empty List":    clean + "---\nkind: List\nitems: []",
		"a typed list":     a + `{"kind":"BList","items":[{}]}`,
	} {
		documents, err := manifest.Read("f", strings.NewReader(text))
		var got string
		for _, document := range documents {
			got += string(document.Object.Bytes())
		}
		if err != nil || got != a+b {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestBadInputNamesItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                        "f: holds no object",
		clean + "---\nkind: [":             "f, document 3: yaml: line 1",
		"kind: A\nkind: B":                 `key "kind" already set`,
		`{"kind":"A","kind":"B"}`:          `key "kind" already set`,
		"{kind: A}\n{kind: B}":             "put a line of ---",
		"kind: A\n...\nkind: B":            "put a line of ---",
		"just text":                        "f: expected an object",
		`{"kind":"List","items":[{},1]}`:   "f, item 2: expected an object",
		a + `{"kind":`:                     "what follows JSON object 1",
		strings.Repeat("#", 64<<20) + "\n": "limit of 64 MiB",
	} {
		if _, err := manifest.Read("f", strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

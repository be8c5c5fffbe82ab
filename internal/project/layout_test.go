package project

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/llmthrottle/llmthrottle"
	top    = "../.."
)

// layers lists the root module's packages. Each may import only those after it.
var layers = []string{
	"internal/project", "internal/cmd/matrix", "cmd/llmthrottle", "jobs", "planner/simulate", "internal/sim",
	".", "internal/relay", "internal/attempt", "internal/stats", "observe", "internal/config", "internal/yamlfile",
	"planner", "internal/catalog", "providers",
	"limiter/storetest", "limiter", "limiter/store", "limiter/internal/ledger",
	"reserve", "queue", "retry", "internal/field", "providers/providertest", "clock",
}

// only narrows that for packages that must stay ignorant of the rest.
var only = map[string][]string{
	"providers/providertest": {"clock"}, // it judges the limiter, so it shares no accounting
	"queue":                  nil,
	"reserve":                nil,
}

// files returns the repository's files with the given extension.
func files(t *testing.T, ext string) (names []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(top), ".", func(name string, d fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		}
		if err == nil && !d.IsDir() && path.Ext(name) == ext {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(top, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestImportsPointDown(t *testing.T) {
	for _, name := range files(t, ".go") {
		nested := strings.HasPrefix(name, "contrib/") || strings.HasPrefix(name, "examples/")
		if !nested && !slices.Contains(layers, path.Dir(name)) {
			t.Errorf("the package of %s has no place in layers", name)
		}
	}
	for i, dir := range layers {
		pkg, err := build.ImportDir(filepath.Join(top, dir), 0)
		if err != nil {
			t.Fatal(err)
		}
		allowed, narrowed := only[dir]
		if !narrowed {
			allowed = layers[i+1:]
		}
		for _, imported := range pkg.Imports {
			rest, ours := strings.CutPrefix(imported, module)
			if ours && !slices.Contains(allowed, path.Clean("."+rest)) || imported == "net/http" && strings.HasPrefix(dir, "limiter") {
				t.Errorf("%s must not import %s", dir, imported)
			}
		}
	}
}

func TestTheRootModuleStaysLight(t *testing.T) {
	mod := read(t, "go.mod")
	var got []string
	for _, m := range regexp.MustCompile(`(?m)(\S+) v\d`).FindAllStringSubmatch(mod, -1) {
		got = append(got, m[1])
	}
	slices.Sort(got)
	want := []string{
		"github.com/cenkalti/backoff/v7", "github.com/google/go-cmp", "github.com/tidwall/gjson", "github.com/tidwall/match",
		"github.com/tidwall/pretty", "go.yaml.in/yaml/v4", "golang.org/x/time", "pgregory.net/rapid",
	}
	if !slices.Equal(got, want) {
		t.Errorf("go.mod requires %v, want %v", got, want)
	}
	if strings.Contains(mod, "replace") {
		t.Error("go.mod has a replace, which go install refuses")
	}
}

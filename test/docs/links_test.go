// Package docs checks the manual's own consistency. Its commands are run in test/real.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

var (
	code        = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^()\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func pages(t *testing.T) (paths []string) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "test/*/*.md"} {
		found, err := filepath.Glob(rig.Source(pattern))
		rig.Must(t, err)
		paths = append(paths, found...)
	}
	return paths
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return code.ReplaceAllString(rig.ReadFile(t, page), "")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkHasItsTarget(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(page), match[1])
			} else if hasAnchor && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", filepath.Base(page), match[1])
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(rig.ReadFile(t, rig.Source("README.md")), "## Documentation")
	found, err := filepath.Glob(rig.Source("docs/*.md"))
	rig.Must(t, err)
	for _, page := range found {
		rig.InOrder(t, table, "(docs/"+filepath.Base(page)+")")
	}
}

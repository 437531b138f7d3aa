package oracle

import (
	"os"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

func TestMain(m *testing.M) { os.Exit(rig.Isolate(m.Run)) }

func TestGeneratedContainers(t *testing.T) {
	Runtime{}.CompareGenerated(t, 24, Generated(t, 60, Shells(t)))
}

func TestLossesNamesEveryWayInWhichAJournalCanBeWrong(t *testing.T) {
	c := Container{Journal: journal{{"a", "b"}, {"a", "c"}}}
	for written, want := range map[string]string{
		"a\nc\nb\n":    "",
		"a\nb\n":       `the journal lacks "c"`,
		"a\nb\nc\nd\n": `the journal has an extra "d"`,
		"a\nb\nc\nb\n": `the journal has an extra "b"`,
		"b\na\nc\n":    `"b" came before "a"`,
	} {
		rig.Equal(t, written, strings.Join(c.Losses(trees.Result{Journal: written}), "; "), want)
	}
}

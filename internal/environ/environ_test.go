package environ

import (
	"maps"
	"slices"
	"testing"
)

func TestValuesAgreeWithLookup(t *testing.T) {
	got := Env{"A=1", "", "B=", "A=2", "C=x=y", "D"}.Values()
	if want := map[string]string{"A": "1", "B": "", "C": "x=y"}; !maps.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestWithLeavesOtherEntriesAlone(t *testing.T) {
	got := Env{"A=1", "", "B=1", "A=2", "B=2"}.WithAll([]Variable{{Name: "B", Value: "3"}, {Name: "C", Value: "4"}, {Name: "B", Value: "5"}})
	if want := (Env{"A=1", "", "A=2", "C=4", "B=5"}); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

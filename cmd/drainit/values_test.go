package main

import (
	"reflect"
	"testing"
	"time"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"500ms": 500 * time.Millisecond, "1m30s": 90 * time.Second, "25": 25 * time.Second, "0.5": 500 * time.Millisecond,
		" 5S\r": 5 * time.Second, "5 s": 5 * time.Second, "0": 0,
		"": refused, "-1": refused, "1,5": refused, "1 5": refused, "5 seconds": refused, "1e3": refused, "99999999999999": refused,
	} {
		got, err := readDelay(text)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

// The defaults are stated in words for the help, apart from where they are set.
func TestStatedDefaultsAreTheRealOnes(t *testing.T) {
	finished := func(args ...string) *settings {
		s := newSettings(nil)
		if _, err := parse(args, nil, s.groups(), false); err != nil {
			return nil
		}
		if err := s.finish([]string{"true"}); err != nil {
			t.Fatal(err)
		}
		return s
	}
	checked := 0
	for _, g := range newSettings(nil).groups() {
		for _, o := range g.options {
			if stated := finished("--" + o.name + "=" + o.fallback); stated != nil { // some are phrases
				if checked++; !reflect.DeepEqual(stated, finished()) {
					t.Errorf("--%s %s is not the default", o.name, o.fallback)
				}
			}
		}
	}
	if checked < 10 {
		t.Fatalf("only %d defaults were checked", checked)
	}
}

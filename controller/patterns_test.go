package controller

import (
	"runtime"
	"testing"
	"time"
)

func TestPatternIsSharedUntilItsLastRouteGoes(t *testing.T) {
	const expr = "/shared/[0-9]+"
	first, _ := new(ruleSet).compile(expr)
	second, _ := new(ruleSet).compile(expr)
	other, _ := new(ruleSet).compile(expr + "x")
	if first != second || !first.MatchString("/shared/1") || other.MatchString("/shared/1") {
		t.Fatalf("got %p %[1]v, %p %[2]v and %v", first, second, other)
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		runtime.GC()
		if _, kept := compiled.Load(expr); !kept {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("the expression is still kept")
		}
	}
}

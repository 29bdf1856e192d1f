package userspace

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/shunt-gateway/shunt/route"
)

func TestManyStuckBackendsCannotStarveOtherRoutes(t *testing.T) {
	const services, memory = 20, 4 << 20
	rules := []*route.Rule{to("/ok", named(t, "ok"))}
	for i := range services {
		rules = append(rules, to(fmt.Sprint("/", i), scripted(t, ignore)))
	}
	g := newGateway(t, Options{Limits: Limits{Memory: memory}}).route(rules...)
	for i := range 2 * memory / exchangeCost {
		g.dial().send(request("GET", fmt.Sprint("/", i%services)))
		time.Sleep(time.Millisecond)
	}
	equal(t, "another route", g.dial().get("/ok").StatusCode, http.StatusOK)
}

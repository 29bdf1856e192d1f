package userspace

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/shunt-gateway/shunt/route"
	"github.com/shunt-gateway/shunt/userspace/http1"
)

const (
	forwardedFor   = "X-Forwarded-For"
	forwardedProto = "X-Forwarded-Proto"
)

var errNoRedirectHost = refusal(http.StatusBadRequest, "the request has no host to redirect to")

// answer applies the filters that respond in place of a backend, and reports whether one did.
func (x *exchange) answer(f *route.Filters) (answered bool, err error) {
	if f.CORS != nil {
		x.origin, _ = x.request.Get("origin")
		if method, found := x.request.Get("access-control-request-method"); found && x.origin != "" && x.request.Method == http.MethodOptions {
			return true, x.preflight(f.CORS, method)
		}
	}
	if f.Redirect != nil {
		return true, x.redirect(f.Redirect)
	}
	return false, nil
}

func (x *exchange) redirect(to *route.Redirect) error {
	scheme, host := cmp.Or(to.Scheme, x.client.scheme()), cmp.Or(to.Hostname, x.asked.Host)
	if host == "" {
		return errNoRedirectHost
	}
	if port := cmp.Or(to.Port, x.port.Number); port != defaultPort(scheme) {
		host += ":" + strconv.Itoa(int(port))
	}
	x.response.Add("Location", scheme+"://"+host+x.editedTarget(to.Path))
	return x.reply(cmp.Or(to.Status, http.StatusFound), "")
}

func defaultPort(scheme string) uint16 {
	if scheme == "https" {
		return 443
	}
	return 80
}

// editedTarget returns the target that the client sent, with its path edited and its query kept.
func (x *exchange) editedTarget(edit *route.PathEdit) string {
	target := x.sentAs.target
	if edit == nil {
		return target
	}
	// A second filter starts again from what the client sent, so it can overwrite the first one's.
	edited := append(x.edited[:0], edit.Value...)
	if edit.Prefix {
		// The rest is the normalised path's, so that it cannot climb out of the new prefix.
		if rest := strings.TrimPrefix(x.asked.Path, x.candidate.Prefix()); rest != "" {
			edited = append(bytes.TrimSuffix(edited, []byte("/")), rest...)
		}
	}
	if len(edited) == 0 {
		edited = append(edited, '/')
	}
	if query := strings.IndexByte(target, '?'); query >= 0 {
		edited = append(edited, target[query:]...)
	}
	x.edited = edited
	return http1.View(edited)
}

// addForwarding tells the backend who the client is. The kernel lane writes the same bytes.
func (x *exchange) addForwarding() {
	r, c := &x.request, x.client
	chain, hasProto := c.host, false
	if c.trusted {
		joined := x.scratch[:0]
		for i := range r.Fields {
			if r.Fields[i].Is(forwardedFor) {
				joined = append(append(joined, r.Fields[i].Value...), ", "...)
			}
		}
		if len(joined) > 0 {
			x.scratch = append(joined, c.host...)
			chain = http1.View(x.scratch)
			r.Remove(forwardedFor)
		}
		_, hasProto = r.Get(forwardedProto)
	}
	if r.Add(forwardedFor, chain); !hasProto {
		r.Add(forwardedProto, c.scheme())
	}
}

func (x *exchange) editRequest(f *route.Filters) {
	editFields(&x.request, f.Request)
	if f.Rewrite != nil && f.Rewrite.Hostname != "" {
		x.request.SetHost(f.Rewrite.Hostname)
	}
	if f.Rewrite != nil && f.Rewrite.Path != nil {
		x.request.SetTarget(x.editedTarget(f.Rewrite.Path))
	}
	x.drawMirrors(f.Mirrors)
}

// editResponse applies the rule's filters and then the backend's, to the gateway's own responses too.
func (x *exchange) editResponse() {
	if rule := x.target.Rule; rule != nil {
		x.editResponseBy(&rule.Filters)
	}
	if backend := x.target.Backend; backend != nil {
		x.editResponseBy(&backend.Filters)
	}
}

func (x *exchange) editResponseBy(f *route.Filters) {
	if f.CORS != nil && !x.preflighted {
		x.markCORS(f.CORS)
	}
	editFields(&x.response, f.Response)
}

func editFields(h *http1.Head, edit *route.HeaderEdit) {
	if edit != nil {
		h.Fields = edit.Apply(h.Fields)
	}
}

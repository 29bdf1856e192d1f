package userspace

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/shunt-gateway/shunt/route"
)

const corsPrefix = "access-control-"

// preflight answers a browser's question about a cross-origin request. A wildcard is answered by naming
// what was asked for, which is valid with and without credentials.
func (x *exchange) preflight(cors *route.CORS, method string) error {
	x.preflighted = true
	if x.markCORS(cors) {
		headers, _ := x.asked.Header("access-control-request-headers")
		x.addList("Access-Control-Allow-Methods", cors.Methods, method)
		x.addList("Access-Control-Allow-Headers", cors.Headers, headers)
		x.response.Add("Access-Control-Max-Age", strconv.Itoa(int(cors.MaxAge.Seconds())))
		x.response.Add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
	}
	return x.reply(http.StatusNoContent, "")
}

// markCORS replaces the backend's CORS fields with the filter's, and reports whether the origin is allowed.
func (x *exchange) markCORS(cors *route.CORS) bool {
	r := &x.response
	r.Fields = route.DropFields(r.Fields, func(name string) bool {
		return len(name) > len(corsPrefix) && strings.EqualFold(name[:len(corsPrefix)], corsPrefix)
	})
	allowed := x.origin != "" && slices.ContainsFunc(cors.Origins, func(o string) bool { return originMatches(o, x.origin) })
	if allowed {
		everything := "*"
		if cors.Credentials {
			everything = fieldNames(r.Fields)
			r.Add("Access-Control-Allow-Credentials", "true")
		}
		r.Add("Access-Control-Allow-Origin", x.origin)
		x.addList("Access-Control-Expose-Headers", cors.Expose, everything)
	}
	r.Add("Vary", "Origin")
	return allowed
}

func (x *exchange) addList(name string, list []string, wildcard string) {
	if !slices.Contains(list, "*") {
		wildcard = strings.Join(list, ", ")
	}
	if wildcard != "" {
		x.response.Add(name, wildcard)
	}
}

func fieldNames(fields []route.Field) string {
	names := make([]string, len(fields))
	for i := range fields {
		names[i] = fields[i].Name
	}
	return strings.Join(names, ", ")
}

// originMatches compares scheme, host and port. A star stands for any labels to its left.
func originMatches(pattern, origin string) bool {
	if pattern == "*" {
		return true
	}
	pattern, origin = canonicalOrigin(pattern), canonicalOrigin(origin)
	scheme, suffix, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == origin
	}
	labels, hasScheme := strings.CutPrefix(origin, scheme)
	labels, hasSuffix := strings.CutSuffix(labels, suffix)
	return hasScheme && hasSuffix && labels != "" && !strings.ContainsAny(labels, ":/@?#\\ ")
}

func canonicalOrigin(origin string) string {
	origin = strings.ToLower(origin)
	if strings.HasPrefix(origin, "https:") {
		return strings.TrimSuffix(origin, ":443")
	}
	return strings.TrimSuffix(origin, ":80")
}

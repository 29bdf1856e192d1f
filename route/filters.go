package route

import "time"

// Filters are the changes that a rule, or one of its backends, makes to an exchange.
type Filters struct {
	Request, Response *HeaderEdit
	Redirect          *Redirect
	Rewrite           *Rewrite
	Mirrors           []Mirror
	CORS              *CORS
}

// HeaderEdit changes a message's fields. Remove and Set drop every line of that name; then Set and
// Add append theirs, in that order.
type HeaderEdit struct {
	Set, Add []Field
	Remove   []string
}

// Apply edits fields in place.
func (e *HeaderEdit) Apply(fields []Field) []Field {
	return append(append(DropFields(fields, e.drops), e.Set...), e.Add...)
}

func (e *HeaderEdit) drops(name string) bool {
	for i := range e.Set {
		if e.Set[i].Is(name) {
			return true
		}
	}
	return oneOf(name, e.Remove...)
}

// PathEdit replaces the whole path, or with Prefix only the part that the rule matched.
type PathEdit struct {
	Prefix bool
	Value  string
}

// Redirect answers in place of a backend. Zero fields keep the request's value.
type Redirect struct {
	Scheme, Hostname string
	Port             uint16
	Path             *PathEdit
	Status           int
}

// Rewrite changes the host or path that the backend sees.
type Rewrite struct {
	Hostname string
	Path     *PathEdit
}

// Mirror copies a fraction of requests, from 0 to 1, to a Service whose answers are discarded.
type Mirror struct {
	Service  *Service
	Fraction float64
}

// CORS answers preflight requests and marks responses for the origins that it allows.
type CORS struct {
	Origins, Methods, Headers, Expose []string
	Credentials                       bool
	MaxAge                            time.Duration
}

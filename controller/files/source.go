// Package files feeds the controller from manifests in files and folders.
//
// A load takes the steps that an API server would: the text is split into documents, each is parsed,
// defaulted and validated by its CRD's schema, and the objects go to the Translator. A document whose
// text has not changed since the last load skips all of that.
package files

import (
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/shunt-gateway/shunt/controller"
)

// ErrNoGateway is returned for manifests that would serve nothing, as a half-written file may.
var ErrNoGateway = errors.New("the manifests hold no Gateway with gatewayClassName: " + controller.Class)

// Source is a set of manifests. Its methods must not be called at the same time.
type Source struct {
	// Paths are files, or folders whose .yaml, .yml and .json files are read.
	Paths    []string
	Backends []Backend
	// Inspect is for a table that is looked at and never serves. Secrets and ConfigMaps may then be left
	// out, and so may Services if the first Load finds none at all.
	Inspect bool

	translator *controller.Translator
	// read is the state of the files when they were last read, with or without success.
	read listing
	// known and placed describe what the translator holds.
	known  map[digest][]*manifest
	placed map[controller.Key]*manifest
}

// Load reads the manifests and translates them. What is written wrongly is an error, which joins one
// *Error for each mistake; a reference that leads nowhere is only among the Warnings.
func (s *Source) Load() (*controller.Result, error) {
	s.read = list(s.Paths)
	documents, err := s.read.documents()
	if err != nil {
		return nil, err
	}
	if err := s.refuseEmptied(); err != nil {
		return nil, err
	}
	s.decode(documents)
	if err := s.commit(documents); err != nil {
		return nil, err
	}
	result := s.translator.Translate()
	if malformed := s.place(result, true); len(malformed) > 0 {
		return nil, join(malformed)
	}
	if !result.HasGateway() {
		return nil, ErrNoGateway
	}
	return result, nil
}

// refuseEmptied catches `command > file`, which leaves the file empty for as long as the command runs.
func (s *Source) refuseEmptied() error {
	for _, file := range s.read.files {
		if file.info.Size() > 0 || !file.info.Mode().IsRegular() {
			continue
		}
		for _, m := range s.placed {
			if m.document.File == file.path {
				return &Error{Position: Position{File: file.path}, Message: "the file has become empty; delete it to remove its objects"}
			}
		}
	}
	return nil
}

// decode fills in the documents' manifests.
func (s *Source) decode(documents []*document) {
	// Schemas and their compiled rules take megabytes, so they last for one load only.
	d := &decoder{}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, doc := range documents {
		var known bool
		if doc.manifests, known = s.known[doc.digest]; !known {
			group.Go(func() error {
				d.decode(doc)
				return nil
			})
		}
	}
	_ = group.Wait()
}

// mistakes lists the documents' own errors, and objects that are defined twice.
func mistakes(documents []*document) (errs []*Error) {
	first := make(map[controller.Key]Position, len(documents))
	for _, doc := range documents {
		errs = append(errs, doc.errs...)
		for _, m := range doc.manifests {
			here := doc.start.down(m.lines.find(""))
			if there, twice := first[m.key]; twice {
				errs = append(errs, &Error{Position: here, Object: m.key, Message: "already defined at " + there.String()})
			} else {
				first[m.key] = here
			}
		}
	}
	return errs
}

// commit gives the documents' objects to the translator, or none of them.
func (s *Source) commit(documents []*document) error {
	if errs := mistakes(documents); len(errs) > 0 {
		return join(errs)
	}
	known := make(map[digest][]*manifest, len(documents))
	placed := make(map[controller.Key]*manifest, len(documents))
	for _, doc := range documents {
		known[doc.digest] = doc.manifests
		for _, m := range doc.manifests {
			m.document, placed[m.key] = doc.start, m
		}
	}
	if s.translator == nil {
		s.translator = s.newTranslator(placed)
	}
	for key := range s.placed {
		if _, kept := placed[key]; !kept {
			s.translator.Delete(key)
		}
	}
	for _, doc := range documents {
		for _, m := range doc.manifests {
			s.translator.Put(m.object)
			m.object = controller.Prepared{}
		}
	}
	s.known, s.placed = known, placed
	return nil
}

func (s *Source) newTranslator(objects map[controller.Key]*manifest) *controller.Translator {
	hasServices := len(s.Backends) > 0
	for key := range objects {
		hasServices = hasServices || key.Kind == "Service"
	}
	return controller.NewTranslator(controller.Options{
		Standalone: true, Endpoints: endpointsOf(s.Backends), Inspect: s.Inspect, AssumeServices: s.Inspect && !hasServices,
	})
}

package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/shunt-gateway/shunt/controller"
	"github.com/shunt-gateway/shunt/route"
)

type reader interface {
	get(ctx context.Context, k kind, name route.Name, into object) error
}

// serve applies a table after each change, and closes ready after the first. It never waits for more
// changes: those that come while it is busy make one table together.
func (m *mirror) serve(ctx context.Context, c reader, log *slog.Logger, apply func(*route.Table), ready chan<- struct{}) {
	var applied *route.Table
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.stale:
		}
		if !m.listed() {
			continue
		}
		next, err := m.translate(ctx, c)
		if err != nil {
			log.Warn("will read again", "error", err)
			time.AfterFunc(retryInterval, m.stale.raise)
			// An agent is not ready without its certificates. Later on it has the previous ones.
			if applied == nil {
				continue
			}
		}
		if next.Table != applied {
			apply(next.Table)
		}
		m.publish(next)
		if applied == nil {
			close(ready)
		}
		applied = next.Table
	}
}

func (m *mirror) listed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.records) == len(kinds)
}

func (m *mirror) publish(next translation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = next
	m.unsettled.raise()
}

// translate reads the Secrets and ConfigMaps that turn out to be needed, and then goes again. Its
// translation is usable even with an error.
func (m *mirror) translate(ctx context.Context, c reader) (translation, error) {
	var err error
	for {
		m.mu.Lock()
		next := translation{m.translator.Translate(), m.revision}
		outdated, versions := m.want(next.Wanted())
		m.mu.Unlock()
		if len(outdated) == 0 || err != nil {
			return next, err
		}

		objects, errs := fetch(ctx, c, outdated)
		m.mu.Lock()
		for i, key := range outdated {
			if failed(errs[i]) {
				err = errs[i]
				continue
			}
			m.wanted[key] = versions[i]
			if errs[i] == nil && m.versionOf(key) != "" {
				m.translator.Set(objects[i])
			}
		}
		m.mu.Unlock()
	}
}

// want forgets the objects that are no longer named, and lists those to be read, with their current versions.
func (m *mirror) want(keys []controller.Key) (outdated []controller.Key, versions []string) {
	previous := m.wanted
	m.wanted = make(map[controller.Key]string, len(keys))
	for _, key := range keys {
		m.wanted[key] = previous[key]
		if version := m.versionOf(key); version != "" && version != previous[key] {
			outdated, versions = append(outdated, key), append(versions, version)
		}
		delete(previous, key)
	}
	for key := range previous {
		m.translator.Delete(key)
	}
	return outdated, versions
}

// versionOf is empty if the object does not exist.
func (m *mirror) versionOf(key controller.Key) string {
	if r := m.records[key.Kind][nameIn(key)]; r != nil {
		return r.version
	}
	return ""
}

// fetch reads Secrets and ConfigMaps, and gives an object or an error for each key.
func fetch(ctx context.Context, c reader, keys []controller.Key) ([]object, []error) {
	objects := make([]object, len(keys))
	return objects, inParallel(ctx, len(keys), func(ctx context.Context, i int) error {
		k := kindNamed(keys[i].Kind)
		objects[i] = k.newObject()
		if err := c.get(ctx, k, nameIn(keys[i]), objects[i]); err != nil {
			return fmt.Errorf("read %s: %w", keys[i], err)
		}
		return nil
	})
}

// failed is false for an object that is absent or forbidden: those count as missing.
func failed(err error) bool {
	return err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err)
}

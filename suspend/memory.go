package suspend

import (
	"context"
	"slices"
	"sync"
)

// memory is the store of a guard that has none.
type memory struct {
	mu          sync.Mutex
	suspensions []Suspension
}

func (m *memory) Suspensions(context.Context) ([]Suspension, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.suspensions), nil
}

func (m *memory) AddSuspension(_ context.Context, s Suspension) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := m.index(s.Target); i < 0 {
		m.suspensions = append(m.suspensions, s)
	} else if old := &m.suspensions[i]; old.ByTenant && !s.ByTenant {
		old.ByTenant, old.By, old.Reason = false, s.By, s.Reason
	}
	return nil
}

func (m *memory) RemoveSuspension(_ context.Context, target Target) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := m.index(target)
	if i < 0 {
		return ErrNotSuspended
	}
	m.suspensions = slices.Delete(m.suspensions, i, i+1)
	return nil
}

func (m *memory) index(target Target) int {
	return slices.IndexFunc(m.suspensions, func(s Suspension) bool { return s.Target == target })
}

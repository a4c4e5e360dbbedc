package tally

import (
	"errors"
	"math"
)

// An Account is a user of a tenant.
type Account struct{ Tenant, User string }

// Caps are how many a user, a tenant and everyone may hold.
type Caps struct{ User, Tenant, Total int }

// ErrTenantFull says that the user's tenant holds its share.
var ErrTenantFull = errors.New("the tenant's share is in use")

// A Quota is a [Tally] in which no tenant can take everything. Its zero value is ready to use.
type Quota struct {
	users   Tally[Account]
	tenants Tally[string]
}

// Acquire takes one for account. After a nil error, call Release once.
func (q *Quota) Acquire(account Account, caps Caps) error {
	if err := q.users.Acquire(account, caps.User, math.MaxInt); err != nil {
		return err
	}
	err := q.tenants.Acquire(account.Tenant, caps.Tenant, caps.Total)
	if err != nil {
		q.users.Release(account)
	}
	if errors.Is(err, ErrOwnerFull) {
		return ErrTenantFull
	}
	return err
}

// Release gives one back.
func (q *Quota) Release(account Account) {
	q.tenants.Release(account.Tenant)
	q.users.Release(account)
}

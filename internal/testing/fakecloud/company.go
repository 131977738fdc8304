package fakecloud

import "fmt"

// SilentRegion is the region of a [Company] in which EKS never answers.
const SilentRegion = "me-south-1"

// A Company is an AWS organisation with the troubles of a real one.
type Company struct {
	// Portal gives its user the role Developer in each account.
	Portal SSOPortal

	// Usable and Inactive are the ARNs of its clusters.
	Usable, Inactive []string
}

// AddCompany adds an organisation with at least three accounts, and signs nobody in.
// Its portal has AWS's quota, a policy denies all but three regions, two regions are not
// enabled, and [SilentRegion] hangs until [Cloud.Restore] of [EKSListClusters]. Every
// fourth account has no cluster, and the first three each have one that is not active.
func (c *Cloud) AddCompany(accounts int) Company {
	regions := []string{"eu-west-1", "us-east-2", "ap-south-1"}
	company := Company{Portal: SSOPortal{StartURL: "https://acme.awsapps.com/start", Region: regions[0]}}
	for i := range accounts {
		id := fmt.Sprintf("2000000%05d", i)
		company.Portal.Accounts = append(company.Portal.Accounts, SSOAccount{ID: id, Name: fmt.Sprint("team-", i), Roles: []string{"Developer"}})
		add := func(name, status string) string {
			return c.AddEKSCluster(EKSCluster{ARN: arn{"aws", "eks", regions[i%len(regions)], id, "cluster/" + name}.String(), Status: status}).ARN
		}
		if i%4 != 3 {
			company.Usable = append(company.Usable, add("app", "ACTIVE"))
		}
		if i%10 == 0 {
			company.Usable = append(company.Usable, add("tools", "UPDATING"))
		}
		if statuses := []string{"CREATING", "DELETING", "FAILED"}; i < len(statuses) {
			company.Inactive = append(company.Inactive, add("trial", statuses[i]))
		}
	}
	company.Portal = c.AddSSOPortal(company.Portal)
	c.SetSSORateLimit(20)
	c.AllowOnlyRegions(regions...)
	c.DisableRegion("af-south-1")
	c.DisableRegion("ap-east-1")
	c.Break(EKSListClusters, Hang().In(SilentRegion))
	return company
}

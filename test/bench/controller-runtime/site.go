package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var version = schema.GroupVersion{Group: "bench.example.com", Version: "v1"}

type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		HTML  string `json:"html"`
		Pages int    `json:"pages,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
		HasKey             bool               `json:"hasKey,omitempty"`
	} `json:"status"`
}

type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Site `json:"items"`
}

func (site *Site) DeepCopyObject() runtime.Object {
	out := *site
	site.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(site.Status.Conditions)
	return &out
}

func (list *SiteList) DeepCopyObject() runtime.Object {
	out := *list
	list.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = make([]Site, len(list.Items))
	for i := range list.Items {
		out.Items[i] = *list.Items[i].DeepCopyObject().(*Site)
	}
	return &out
}

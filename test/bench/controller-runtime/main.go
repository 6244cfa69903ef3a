// The operator that Stillpoint is measured against: the same work as ../site.ts, as controller-runtime's users write it.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsac "k8s.io/client-go/applyconfigurations/apps/v1"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"
	metaac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// As ../reader.ts does.
var readsSecret = os.Getenv("READS_SECRET") != ""

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Site
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for _, child := range children(&site) {
		if err := r.Apply(ctx, child, client.FieldOwner("site"), client.ForceOwnership); err != nil {
			return ctrl.Result{}, err
		}
	}
	before := client.MergeFrom(site.DeepCopyObject().(*Site))
	hadKey := site.Status.HasKey
	if readsSecret {
		err := r.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Name + "-key"}, &corev1.Secret{})
		if client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		site.Status.HasKey = err == nil
	}
	site.Status.ObservedGeneration = site.Generation
	synced := metav1.Condition{Type: "Synced", Status: metav1.ConditionTrue, Reason: "Applied", ObservedGeneration: site.Generation}
	isChanged := meta.SetStatusCondition(&site.Status.Conditions, synced)
	var deployment appsv1.Deployment
	if err := r.Get(ctx, request.NamespacedName, &deployment); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Progressing", ObservedGeneration: site.Generation}
	if deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.AvailableReplicas > 0 {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Ready"
	}
	if !meta.SetStatusCondition(&site.Status.Conditions, ready) && !isChanged && hadKey == site.Status.HasKey {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Patch(ctx, &site, before)
}

func children(site *Site) []runtime.ApplyConfiguration {
	labels := map[string]string{"app": site.Name}
	owner := metaac.OwnerReference().WithAPIVersion(version.String()).WithKind("Site").WithName(site.Name).
		WithUID(site.UID).WithController(true).WithBlockOwnerDeletion(true)
	pod := coreac.PodTemplateSpec().WithLabels(labels).WithSpec(coreac.PodSpec().WithContainers(
		coreac.Container().WithName("web").WithImage("nginx:1.27").WithPorts(coreac.ContainerPort().WithContainerPort(80))))
	all := []runtime.ApplyConfiguration{
		coreac.ConfigMap(site.Name, site.Namespace).WithOwnerReferences(owner).WithData(map[string]string{"html": site.Spec.HTML}),
		coreac.Service(site.Name, site.Namespace).WithOwnerReferences(owner).WithSpec(
			coreac.ServiceSpec().WithClusterIP("None").WithSelector(labels).WithPorts(coreac.ServicePort().WithPort(80))),
		appsac.Deployment(site.Name, site.Namespace).WithOwnerReferences(owner).WithSpec(
			appsac.DeploymentSpec().WithReplicas(1).WithSelector(metaac.LabelSelector().WithMatchLabels(labels)).WithTemplate(pod)),
	}
	for page := range site.Spec.Pages {
		all = append(all, coreac.ConfigMap(site.Name+"-page-"+strconv.Itoa(page), site.Namespace).
			WithOwnerReferences(owner).WithData(map[string]string{"html": site.Spec.HTML}))
	}
	return all
}

func readerOf(_ context.Context, secret client.Object) []ctrl.Request {
	name, isKey := strings.CutSuffix(secret.GetName(), "-key")
	if !isKey {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: secret.GetNamespace(), Name: name}}}
}

func main() {
	ctrl.SetLogger(zap.New())
	scheme.Scheme.AddKnownTypes(version, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	builder := ctrl.NewControllerManagedBy(manager).For(&Site{}).
		Owns(&corev1.ConfigMap{}).Owns(&corev1.Service{}).Owns(&appsv1.Deployment{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16})
	if readsSecret {
		builder = builder.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(readerOf))
	}
	if err := builder.Complete(reconciler{manager.GetClient()}); err != nil {
		log.Fatal(err)
	}
	if err := manager.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

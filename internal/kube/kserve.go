package kube

// InferenceServiceLabel names the InferenceService from which KServe has made an object.
const InferenceServiceLabel = "serving.kserve.io/inferenceservice"

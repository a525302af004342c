apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  # Each object's own marks say which of its fields are generated. An annotation that marks nothing is ignored too, so
  # that installing this starts no sync of an Application that generates nothing.
  resource.customizations.ignoreDifferences.all: |
    jqPathExpressions:
      - >-
        def at($path):
          if $path == [] then .
          elif ($path[0] | type) == "object" then .[]? | select(.name == $path[0].name) | at($path[1:])
          else .[$path[0]] | at($path[1:]) end;
        (.metadata.annotations["holdfast.dev/generated"] // "{}" | fromjson | .marks[]?.path) as $path | at($path)
      - '.metadata.annotations["holdfast.dev/generated"] | select(. == "{\"v\":1}")'
  resource.customizations.health.holdfast.dev_Protection: |
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.type == "Ready" and c.observedGeneration == obj.metadata.generation then
        if c.status == "True" then return {status = "Healthy", message = c.message} end
        local passing = c.reason == "Pending" or c.reason == "KindNotServed"
        return {status = passing and "Progressing" or "Degraded", message = c.message}
      end
    end
    return {status = "Progressing", message = "no word from holdfast at the last refresh"}
  resource.customizations.health.holdfast.dev_Deferred: |
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.type == "Ready" and c.observedGeneration == obj.metadata.generation then
        if c.status == "True" then return {status = "Healthy", message = c.message} end
        for _, r in ipairs(obj.status.resources or {}) do
          if r.state == "Failed" then return {status = "Degraded", message = r.message} end
        end
        return {status = "Progressing", message = c.message}
      end
    end
    return {status = "Progressing", message = "no word from holdfast at the last refresh"}

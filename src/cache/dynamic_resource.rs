//! Lets kube's watcher deserialize straight into a type of poolguard's, in whichever version the cluster serves.

/// Takes the generic parameters in brackets, the type, and the path of its field that is an `ObjectMeta`.
macro_rules! impl_dynamic_resource {
    ([$($generics:tt)*] $type:ty, $($field:ident).+) => {
        impl<$($generics)*> kube::Resource for $type {
            type DynamicType = kube::core::ApiResource;
            type Scope = kube::core::DynamicResourceScope;

            fn kind(resource: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                resource.kind.as_str().into()
            }

            fn group(resource: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                resource.group.as_str().into()
            }

            fn version(resource: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                resource.version.as_str().into()
            }

            fn plural(resource: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                resource.plural.as_str().into()
            }

            fn meta(&self) -> &kube::core::ObjectMeta {
                &self.$($field).+
            }

            fn meta_mut(&mut self) -> &mut kube::core::ObjectMeta {
                &mut self.$($field).+
            }
        }
    };
}

pub(crate) use impl_dynamic_resource;

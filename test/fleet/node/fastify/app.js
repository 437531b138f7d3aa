module.exports = async function (fastify, opts) {
  fastify.get("/", async () => {
    const reply = await fetch("http://backend/");
    return reply.text();
  });
};
